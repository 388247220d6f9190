- commands: [python -m benchmarks.javascript]
  tables:
  - header: [Set, Call, 'Batched: native, µs', 'Node, µs', Ratio, 'One a call: native, µs', 'Node, µs', Ratio]
    rows:
    - [trec6, '`predict`', '0.35', '0.93', 2.6×, '0.42', '0.93', 2.2×]
    - [trec6, '`predictProba`', '0.42', '0.87', 2.1×, '0.73', '1.24', 1.7×]
    - [ag_news, '`predict`', '1.55', '3.54', 2.3×, '1.61', '3.70', 2.3×]
    - [ag_news, '`predictProba`', '1.56', '3.73', 2.4×, '1.86', '4.22', 2.3×]
    - [imdb, '`predict`', '8.31', '16.27', 2.0×, '8.39', '15.72', 1.9×]
    - [imdb, '`predictProba`', '8.21', '16.11', 2.0×, '8.81', '16.94', 1.9×]
    - [web_topic, '`predict`', '23.72', '51.61', 2.2×, '23.61', '51.52', 2.2×]
    - [web_topic, '`predictProba`', '23.90', '55.22', 2.3×, '25.25', '55.83', 2.2×]
    - [clinc150, '`predict`', '1.11', '3.33', 3.0×, '1.46', '3.93', 2.7×]
    - [clinc150, '`predictProba`', '2.04', '5.05', 2.5×, '3.30', '6.74', 2.0×]
    - [cooking, '`predict`', '3.80', '12.08', 3.2×, '4.36', '11.71', 2.7×]
    - [cooking, '`predictProba`', '7.30', '19.83', 2.7×, '16.09', '28.01', 1.7×]
    - [ru_intents, '`predict`', '1.41', '3.39', 2.4×, '1.68', '3.52', 2.1×]
    - [ru_intents, '`predictProba`', '1.89', '4.23', 2.2×, '2.69', '5.08', 1.9×]
    - [sib200_jpn, '`predict`', '1.90', '3.25', 1.7×, '1.93', '3.27', 1.7×]
    - [sib200_jpn, '`predictProba`', '1.97', '3.17', 1.6×, '2.35', '3.48', 1.5×]
    - [lid_lingua, '`predict`', '3.57', '7.76', 2.2×, '3.64', '7.56', 2.1×]
    - [lid_lingua, '`predictProba`', '3.87', '8.26', 2.1×, '4.75', '9.63', 2.0×]
    caption: Microseconds a text, median of 5 alternating rounds of 5,000 fresh test texts or 4,000,000 characters, in batches of 1,000 or one a call. Native is the same call in Python, with the avx2 kernel. The models had a budget of 4m.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7, Node 20.20.2; one thread pinned to one core
  - header: [Set, 'File, MB', 'Loading in Node, ms', Largest difference]
    rows:
    - [trec6, '4.1', '124', 2e-07]
    - [ag_news, '8.5', '160', 2e-07]
    - [imdb, '6.4', '149', 1e-07]
    - [web_topic, '9.4', '169', 2e-07]
    - [clinc150, '14.1', '213', 2e-07]
    - [cooking, '13.5', '261', 1e-07]
    - [ru_intents, '12.1', '207', 3e-07]
    - [sib200_jpn, '5.7', '143', 2e-07]
    - [lid_lingua, '12.0', '201', 2e-07]
    caption: The packed package is 94 kB. Loading is the first `load` of a new process, and includes compiling the WebAssembly. The difference is from Python, in any probability of 1,000 texts.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7, Node 20.20.2; one thread pinned to one core
  findings: |
    The gap is widest with many labels, where `predict` multiplies bytes to rule labels out. x86 has an instruction for
    that, and WebAssembly's SIMD has none.
