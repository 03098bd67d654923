"""What is usual for each field, and the evidence that a field has left it.

readings and aggregates → features → a reference → excess → a CUSUM chart → evidence
"""
