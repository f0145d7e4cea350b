"""Times pi-lanes beside other agent harnesses, each as a whole process doing the same scripted work."""
