"""The tempotron unit of Gütig and Sompolinsky (2006)."""
