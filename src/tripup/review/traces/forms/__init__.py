"""Reads messages in the form of any provider or framework. What is not understood raises `NotATrace`."""
