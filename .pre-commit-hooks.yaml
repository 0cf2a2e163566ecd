- id: rocmpack-lint
  name: rocmpack lint
  description: Check the recipes, locks and generated files of a packaging repository.
  entry: rocmpack lint
  language: python
  files: ^(recipes|out)/
  pass_filenames: false
