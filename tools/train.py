"""Runs `mmbodyparse train`, which accepts MMSegmentation and MMPose configs."""

import sys

from mmbodyparse.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
