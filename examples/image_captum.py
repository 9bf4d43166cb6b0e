"""Explain ResNet-50 through Captum, with links between the regions that act together.

Needs the ``captum`` extra, scikit-image and transformers. Writes image_captum.png
to the current folder. The photo is scikit-image's "Chelsea the cat" (Stefan van der Walt, CC0).
"""

import torch
from skimage import data, segmentation, transform
from transformers import AutoModelForImageClassification

import gemfix_plugins as gf
from gemfix_captum import GemFix

model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
photo = transform.resize(data.chelsea()[:, 75:375], (160, 160))
segments = segmentation.slic(photo, n_segments=20, compactness=30)

# After ImageNet's normalisation, the default baseline of zero is the mean colour.
normalised = (photo - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
x = torch.tensor(normalised).float().permute(2, 0, 1)[None]


def logits(images):
    return model(images).logits


label = int(logits(x).argmax())
(result,) = GemFix(logits).explain(
    x, target=label, feature_mask=torch.tensor(segments), n_samples=256, show_progress=True
)

print(f"{model.config.id2label[label]}: logit {result.prediction:.2f}")
print(result.interactions.to_frame().head())
gf.plots.image(result, photo, segments).figure.savefig(
    "image_captum.png", dpi=150, bbox_inches="tight"
)
