"""Storing fitted estimators without pickle, and loading them safely in any later release."""
