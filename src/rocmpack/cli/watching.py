"""outdated."""

from rocmpack.cli.archives import outdated as outdated
