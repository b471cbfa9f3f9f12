"""Facial temperature after a stimulus (Sonkusare et al. 2019)."""
