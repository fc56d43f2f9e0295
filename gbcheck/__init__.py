"""Checks custom objectives for LightGBM, XGBoost and CatBoost."""
