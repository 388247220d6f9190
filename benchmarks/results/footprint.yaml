- commands: [python -m benchmarks.footprint]
  tables:
  - header: [Set, 'Test accuracy, %', 'File, MB', 'Import and load, s', 'Predicting, MB', 'Training, GB', Training time, Budget]
    rows:
    - [trec6, '94.2', '6.0', '0.51', '83', '1.4', 9.6m (96%), 10m]
    - [ag_news, '92.2', '8.4', '0.50', '89', '3.5', 27.6m (92%), 30m]
    - [dbpedia14, '97.8', '8.4', '0.44', '89', '3.4', 28m (93%), 30m]
    - [imdb, '92.0', '6.3', '0.41', '86', '1.9', 20m (100%), 20m]
    caption: Seed 0. Memory is peak resident size.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend.
