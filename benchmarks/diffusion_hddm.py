r"""A hierarchical reinforcement-learning drift-diffusion fit, as an HDDM user would write it.

Usage: hddm-env/bin/python benchmarks/diffusion_hddm.py TRIALS_TSV [--draws N] [--burn N]

Two chains run in parallel. Each discards 500 samples and keeps 500, so together they keep the 1,000
draws of HDDM's tutorial. Prints every parameter's posterior mean and 95% interval, then those of
the population as one line of JSON. Learning rates are summarised as logits, then mapped to 0-1.

HDDM needs PyMC 2 and so an old Python. On Linux x86-64:

    micromamba create -y -p ./hddm-env -c conda-forge python=3.8 pip gfortran gxx
    export PATH="$PWD/hddm-env/bin:$PATH"
    pip install "numpy<1.23" scipy==1.6.3 "pandas<1.5" "cython<3" "setuptools<60" wheel
    CFLAGS="-std=gnu17 -fpermissive" FFLAGS="-O3 -fPIC -fallow-argument-mismatch" \
        pip install --no-build-isolation pymc==2.3.8
    pip install --no-build-isolation kabuki==0.6.5 ssm-simulators==0.3.2 scikit-learn==0.24.0 patsy
    pip install --no-build-isolation hddm==1.0.1
"""

import argparse
import json
from multiprocessing import Pool

import hddm
import numpy as np
import pandas as pd
from scipy.special import expit

CHAINS = 2
NODES = {"alpha": "alpha", "drift": "v", "boundary": "a", "nondecision": "t"}


def read_trials(path):
    trials = pd.read_csv(path, sep="\t").sort_values(["participant", "pair", "trial_in_pair"])
    return pd.DataFrame(
        {
            "subj_idx": trials["participant"],
            "split_by": trials["pair"].astype("category").cat.codes.astype(int),
            "response": trials["choice"],
            "rt": trials["response_time"],
            "feedback": trials["outcome"].astype(float),
            "q_init": 0.5,
        }
    ).reset_index(drop=True)


def run_chain(trials, draws, burn, seed):
    np.random.seed(seed)
    model = hddm.HDDMrl(trials, include=["v", "a", "t"], p_outlier=0.05)
    model.sample(burn + draws, burn=burn, progress_bar=False)
    return model.get_traces()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trials")
    parser.add_argument("--draws", type=int, default=500, help="draws kept from each chain")
    parser.add_argument("--burn", type=int, default=500, help="burn-in of each chain")
    args = parser.parse_args()

    trials = read_trials(args.trials)
    with Pool(CHAINS) as pool:
        jobs = [(trials, args.draws, args.burn, seed) for seed in range(CHAINS)]
        draws = pd.concat(pool.starmap(run_chain, jobs))

    summary = pd.DataFrame(
        {"estimate": draws.mean(), "low": draws.quantile(0.025), "high": draws.quantile(0.975)}
    )
    # HDDM samples learning rates as logits. Their spread, alpha_std, stays on that scale.
    rates = summary.index.str.match(r"alpha($|_subj)")
    summary.loc[rates] = expit(summary.loc[rates])
    print(summary.to_string())
    population = {name: summary.loc[node].tolist() for name, node in NODES.items()}
    print(json.dumps({"package": f"HDDM {hddm.__version__}", **population}))


if __name__ == "__main__":
    main()
