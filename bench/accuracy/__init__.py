"""Accuracy without labels: `python -m bench.accuracy {tasks,second,sources,ablation,speed}`."""
