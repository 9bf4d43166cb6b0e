"""From a model or its logged predictions to a fitted surrogate."""
