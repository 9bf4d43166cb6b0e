"""Teacher forcing of a transformers language model, which the shap and Captum adapters share.

It needs torch, so it is no part of the core.
"""
