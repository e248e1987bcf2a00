repo:
  namespace: strain
