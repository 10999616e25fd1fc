"""The probe that needs no key: measures of a text against a fact, weighed by a few fitted numbers."""
