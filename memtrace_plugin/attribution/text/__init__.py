"""Reading text with no language model: words, dates, sentences and embeddings."""
