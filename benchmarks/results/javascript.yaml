- commands: [python -m benchmarks.javascript]
  tables:
  - header: [Set, Call, 'Batched: native, µs', 'Node, µs', Ratio, 'One a call: native, µs', 'Node, µs', Ratio]
    rows:
    - [trec6, '`predict`', '0.38', '0.89', 2.4×, '0.53', '0.95', 1.8×]
    - [trec6, '`predictProba`', '0.45', '0.86', 1.9×, '0.72', '1.23', 1.7×]
    - [ag_news, '`predict`', '1.42', '3.34', 2.3×, '1.63', '3.22', 2.0×]
    - [ag_news, '`predictProba`', '1.49', '3.39', 2.3×, '1.73', '3.63', 2.1×]
    - [imdb, '`predict`', '7.79', '14.24', 1.8×, '8.01', '14.62', 1.8×]
    - [imdb, '`predictProba`', '8.14', '15.15', 1.9×, '8.46', '15.41', 1.8×]
    - [web_topic, '`predict`', '23.99', '51.25', 2.1×, '25.68', '56.57', 2.2×]
    - [web_topic, '`predictProba`', '25.49', '62.56', 2.5×, '24.85', '49.31', 2.0×]
    - [clinc150, '`predict`', '1.08', '3.15', 2.9×, '1.35', '3.17', 2.3×]
    - [clinc150, '`predictProba`', '1.97', '4.87', 2.5×, '3.22', '6.55', 2.0×]
    - [cooking, '`predict`', '3.77', '11.94', 3.2×, '4.35', '10.70', 2.5×]
    - [cooking, '`predictProba`', '7.41', '19.68', 2.7×, '15.44', '27.20', 1.8×]
    - [ru_intents, '`predict`', '1.28', '2.91', 2.3×, '1.61', '3.01', 1.9×]
    - [ru_intents, '`predictProba`', '1.78', '3.95', 2.2×, '2.52', '4.79', 1.9×]
    - [sib200_jpn, '`predict`', '1.72', '3.09', 1.8×, '1.95', '3.03', 1.6×]
    - [sib200_jpn, '`predictProba`', '1.76', '2.93', 1.7×, '2.19', '3.33', 1.5×]
    - [lid_lingua, '`predict`', '3.34', '7.00', 2.1×, '3.62', '7.01', 1.9×]
    - [lid_lingua, '`predictProba`', '4.00', '7.81', 2.0×, '4.53', '9.13', 2.0×]
    caption: Microseconds a text, median of 5 alternating rounds of 5,000 fresh test texts or 4,000,000 characters, in batches of 1,000 or one a call. Native is the same call in Python, with the avx2 kernel. The models had a budget of 4m.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7, Node 20.20.2; one thread pinned to one core
  - header: [Set, 'File, MB', 'Loading in Node, ms', Largest difference]
    rows:
    - [trec6, '4.1', '121', 2e-07]
    - [ag_news, '8.5', '162', 2e-07]
    - [imdb, '6.4', '149', 1e-07]
    - [web_topic, '9.4', '171', 2e-07]
    - [clinc150, '14.1', '229', 2e-07]
    - [cooking, '13.5', '258', 1e-07]
    - [ru_intents, '12.1', '208', 3e-07]
    - [sib200_jpn, '5.7', '147', 2e-07]
    - [lid_lingua, '12.0', '200', 2e-07]
    caption: The packed package is 94 kB. Loading is the first `load` of a new process, and includes compiling the WebAssembly. The difference is from Python, in any probability of 1,000 texts.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7, Node 20.20.2; one thread pinned to one core
