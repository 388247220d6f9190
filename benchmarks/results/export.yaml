- commands: [python -m benchmarks.export]
  tables:
  - header: [Set, Texts, 'Same label, %', Largest difference, Model file, Export]
    rows:
    - [ag_news, '7,600', '100.000', 4e-07, 8.4 MB, 8.7 MB]
    - [dbpedia14, '7,600', '100.000', 9e-07, 8.4 MB, 8.7 MB]
    - [imdb, '25,000', '100.000', 2e-07, 6.3 MB, 6.6 MB]
    - [wiki_toxic, '16,429', '100.000', 2e-07, 6.3 MB, 6.6 MB]
    caption: The [default students](#confidence) on each test split, under ONNX Runtime 1.32. The difference is the largest in any probability. The export's size is that of all its files.
    hardware: not recorded; the students were trained on the Xeon with AMX
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend.
