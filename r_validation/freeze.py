"""Write R's values for the tests that run without R: r_validation/run python -m r_validation.freeze"""

import json
from pathlib import Path

import numpy as np
from statsmodels.datasets import stackloss, statecrime

from r_validation import bridge
from tests import samples

CASES = {
    "stackloss": ("STACKLOSS ~ .", stackloss.load_pandas().data),
    "statecrime": ("log(murder) ~ poverty + single + hs_grad + urban", statecrime.load_pandas().data),
    "synthetic": ("y ~ a*f + b + g", samples.mixed(np.random.default_rng(0), 48)[[*"yabfg"]].round(3)),
}


def main():
    versions = bridge.r('c(R.version.string, sapply(c("MASS", "robustbase"), \\(p) paste(p, packageVersion(p))))')
    frozen = {"versions": list(versions), "cases": {}}
    for name, (formula, data) in CASES.items():
        weights = 1.0 + np.arange(len(data)) % 3
        frozen["cases"][name] = {
            "formula": formula,
            "data": data.to_dict("list") if name == "synthetic" else None,
            "fits": {psi: bridge.call("describe_rlm", formula, data, psi) for psi in ("huber", "bisquare", "hampel")},
            "lmrob": bridge.call("thorough_lmrob", formula, data),
            "weighted": bridge.call("describe_rlm", formula, data, "huber", weights=weights),
            "ranking": bridge.call("brute_force", formula, data),
        }
    Path(__file__).with_name("frozen.json").write_text(json.dumps(frozen) + "\n")


if __name__ == "__main__":
    main()
