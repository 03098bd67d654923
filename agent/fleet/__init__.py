"""Every site on the upstream broker, seen from one desk."""
