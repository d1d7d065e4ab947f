"""Diagnosis of files, HTML reports and plots."""
