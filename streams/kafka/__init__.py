"""The journal in Kafka, and the Faust processor that writes it."""
