"""Runs `mmbodyparse test`, which accepts MMSegmentation and MMPose configs."""

import sys

from mmbodyparse.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
