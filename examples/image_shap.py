"""Explain a digit classifier through shap, with each image cut into 16 patches.

Writes to the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
import shap
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import gemfix_plugins as gf

digits = load_digits()
images = digits.images[..., None] / 16
network = MLPClassifier(max_iter=500, random_state=0).fit(digits.data[2:] / 16, digits.target[2:])


def predict(batch: np.ndarray) -> np.ndarray:
    return network.predict_proba(batch.reshape(len(batch), -1))


masker = shap.maskers.Image(0, images.shape[1:])
explainer = shap.Explainer(
    predict, masker, algorithm="gemfix", segments=16, output_names=digits.target_names
)
explanation = explainer(images[:2], outputs=shap.Explanation.argsort.flip[:2])

shap.plots.image(explanation, show=False)
plt.savefig("image_shap.png", dpi=150)

best = explanation[0, ..., 0]
print(best.interactions.to_frame().head(5))
gf.plots.image(best, best.data, best.segments).figure.savefig("image_shap_links.png", dpi=150)
