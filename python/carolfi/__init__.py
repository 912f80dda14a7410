"""carolfi's pytest fixture `powercut`. Its types are in `carolfi.plugin`."""
