"""Table 2's column as a plain script of BioSPPy, scikit-learn, XGBoost and PyTorch, with our settings.

It reads a JSON file of headers, people, training masks and epochs, and prints each method's accuracy as JSON.
Its beats are saved, so that physioflow's classifiers can be compared with it on the same ones.
"""

import json
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import wfdb
from biosppy.signals import ecg
from scipy import signal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

MODELS = {
    "logistic": OneVsRestClassifier(LogisticRegression(max_iter=1000)),
    "svm": make_pipeline(StandardScaler(with_std=False), SVC()),
    "lda": LinearDiscriminantAnalysis(),
    "knn": KNeighborsClassifier(),
    "naive_bayes": GaussianNB(),
    "random_forest": RandomForestClassifier(10, random_state=0),
    "xgboost": XGBClassifier(n_estimators=100, max_depth=3, learning_rate=0.1, max_bin=32),
}
MODELS |= {f"pca+{name}": make_pipeline(PCA(30), model) for name, model in MODELS.items()}
HIDDEN = {"mlp1": [50], "mlp2": [50, 30], "mlp3": [70, 50, 30]}
FILTER = signal.butter(5, (4, 35), "bandpass", fs=277, output="sos")


def beats_of(header: str) -> np.ndarray:
    record = wfdb.rdrecord(header.removesuffix(".hea"), channels=[0])
    lead = signal.sosfiltfilt(FILTER, signal.resample_poly(record.p_signal[:, 0], 277, int(record.fs)))
    peaks = ecg.correct_rpeaks(lead, ecg.hamilton_segmenter(lead, 277)[0], 277, tol=0.04)[0]
    beats = []
    for peak, following in pairwise(peaks[peaks >= 80]):
        beat = lead[peak - 80 : following - 80][:270]
        beat = np.pad(beat, (0, 270 - len(beat)))
        beats.append(2 * (beat - beat.min()) / np.ptp(beat) - 1)
    if not beats:
        return np.empty((0, 162))
    deviation = np.array(beats) - np.mean(beats, axis=0)
    stray = (np.abs(deviation) > 0.9 * deviation.std()).reshape(-1, 90, 3).any(axis=2).repeat(3, axis=1)
    return (beats - stray * deviation)[:, 20:182]


def perceptron(hidden: list[int], x: np.ndarray, y: np.ndarray, test: np.ndarray, epochs: int) -> np.ndarray:
    rng, layers = np.random.default_rng(0), []  # the seed is a setting too, so start from the same weights
    for inputs, outputs in pairwise([x.shape[1], *hidden, y.max() + 1]):
        layers += [torch.nn.Linear(inputs, outputs), torch.nn.ReLU()]
        glorot = rng.uniform(-1, 1, (inputs, outputs)) * np.sqrt(6 / (inputs + outputs))
        layers[-2].weight.data.copy_(torch.tensor(glorot.T))
        torch.nn.init.zeros_(layers[-2].bias)
    network = torch.nn.Sequential(*layers[:-1])
    optimiser = torch.optim.RMSprop(network.parameters(), lr=1e-4, alpha=0.9, eps=1e-7)
    beats, labels = torch.tensor(x), torch.tensor(y)
    for _ in range(epochs):
        for batch in torch.tensor(rng.permutation(len(beats))).split(100):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(beats[batch]), labels[batch]).backward()
            optimiser.step()
    return network(torch.tensor(test)).argmax(dim=1).numpy()


job = json.loads(Path(sys.argv[1]).read_text())
records = [beats_of(header) for header in job["headers"]]
counts = [len(beats) for beats in records]
x, y = (
    np.concatenate(records, dtype=np.float32),
    np.repeat(np.unique(job["people"], return_inverse=True)[1], counts),
)
np.savez(job["beats_file"], beats=x, labels=y, counts=counts)
right = {name: [] for name in [*MODELS, *HIDDEN]}
for mask in job["train"]:
    train = np.repeat(mask, counts)
    for name, model in MODELS.items():
        right[name] += list(clone(model).fit(x[train], y[train]).predict(x[~train]) == y[~train])
    for name, hidden in HIDDEN.items():
        right[name] += list(perceptron(hidden, x[train], y[train], x[~train], job["epochs"]) == y[~train])
print(json.dumps({name: np.mean(answers) for name, answers in right.items()}))
