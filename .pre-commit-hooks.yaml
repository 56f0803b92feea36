- id: torchpit
  name: torchpit
  description: Finds PyTorch's pitfalls in scripts and notebooks, without running them.
  entry: torchpit check --force-exclude
  language: python
  types_or: [python, jupyter]
  # One process sees all the files: a finding in a model can need the script that calls it.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
