char weights[1 << 16];
