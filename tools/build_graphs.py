"""Rebuilds the weightless ONNX graphs of the pretrained models, in mmbodyparse/weights/.

Run it after a change to a pretrained model's architecture or forward pass. New weights of the same
architecture need no new graph.
"""

import argparse
import gzip

from mmbodyparse import zoo
from mmbodyparse.apis.export import export_weightless_graph
from mmbodyparse.fileio.writer import write_atomically
from mmbodyparse.inference.predictor import Predictor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", choices=zoo.MODELS, help="default: all")
    for name in parser.parse_args().models or zoo.MODELS:
        graph = export_weightless_graph(Predictor(*zoo.shipped(name)))
        write_atomically(zoo.get_graph_path(name), gzip.compress(graph, mtime=0))
        print(zoo.get_graph_path(name))


if __name__ == "__main__":
    main()
