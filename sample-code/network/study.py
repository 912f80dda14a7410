"""Which layers and bits of the weights change a label? Usage: python study.py [network.py | network_onnx.py]"""

import sys
from pathlib import Path

import carolfi

program = Path(__file__).with_name(sys.argv[1] if sys.argv[1:] else "network.py")
results = carolfi.run([sys.executable, program], iterations=1000, seed=1, faultSite="exposed", criticalLines="^label")
runs = results.to_pandas().explode("bits")
runs["sdc"] = runs["outcome"] == "sdc"
for column in ("variable", "bits"):
    print(runs.groupby(column).agg(runs=("sdc", "size"), sdc=("sdc", "sum"), critical=("critical", "sum")))
