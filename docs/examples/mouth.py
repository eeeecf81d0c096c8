import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ferbench import Descriptor, Method


def mouth_edges(clip, cell=8):
    """The mean vertical gradient in each cell of the lower face."""
    edges = np.abs(np.gradient(clip.face[80:].astype(float), axis=0))
    return edges.reshape(-1, cell, 104 // cell, cell).mean(axis=(1, 3)).ravel()


EDGES = Descriptor("mouth_edges", mouth_edges, settings={"cell": 8})
MODEL = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
MOUTH = Method("mouth", ["mouth_edges"], MODEL, grid={"logisticregression__alpha": [100, 1]})
