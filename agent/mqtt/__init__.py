"""MQTT on paho: `client` tunes it, `connection` is one connection, and `link` keeps one up."""
