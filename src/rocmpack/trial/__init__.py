"""`rocmpack test`: running the packages in a sandbox. Nothing else runs AMD's code."""
