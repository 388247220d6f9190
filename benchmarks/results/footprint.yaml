- commands: [python -m benchmarks.footprint]
  tables:
  - header: [Set, 'Test accuracy, %', 'File, MB', 'Import and load, s', 'Predicting, MB', 'Training, GB', Training time, Budget]
    rows:
    - [trec6, '93.4', '4.1', '0.22', '77', '1.7', 3.8m (96%), 4m]
    - [ag_news, '91.8', '8.5', '0.24', '86', '2.1', 4m (100%), 4m]
    - [dbpedia14, '97.7', '8.9', '0.24', '87', '2.3', 4m (101%), 4m]
    - [imdb, '91.8', '6.4', '0.23', '83', '1.9', 3.3m (82%), 4m]
    caption: Seed 0. Memory is peak resident size. Trained on AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
