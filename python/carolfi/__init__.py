"""carolfi's pytest fixtures `powercut` and `iofault`. Their types are in `carolfi.plugin`."""
