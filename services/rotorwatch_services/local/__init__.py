"""The local servers and processes of `rotorwatch up`, which need neither containers nor root."""
