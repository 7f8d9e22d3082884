"""The grammar and the schema of an answer, installed as `stepeval_local.grammars`."""
