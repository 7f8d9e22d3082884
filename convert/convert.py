"""Convert a checkpoint to GGUF. The same as `stepeval-local convert`, with the same options."""

import sys

from stepeval_local.cli import main

if __name__ == "__main__":
    main(["convert", *sys.argv[1:]])
