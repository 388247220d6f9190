- commands: [python -m benchmarks.javascript]
  tables:
  - header: [Set, Call, 'Batched: native, µs', 'Node, µs', Ratio, 'One a call: native, µs', 'Node, µs', Ratio]
    rows:
    - [trec6, '`predict`', '0.36', '0.90', 2.5×, '0.52', '0.90', 1.7×]
    - [trec6, '`predictProba`', '0.49', '0.94', 1.9×, '0.74', '1.13', 1.5×]
    - [ag_news, '`predict`', '1.55', '3.50', 2.2×, '1.64', '3.34', 2.0×]
    - [ag_news, '`predictProba`', '1.51', '3.35', 2.2×, '1.78', '3.40', 1.9×]
    - [imdb, '`predict`', '8.05', '14.70', 1.8×, '8.11', '13.77', 1.7×]
    - [imdb, '`predictProba`', '7.92', '15.94', 2.0×, '8.70', '14.57', 1.7×]
    - [web_topic, '`predict`', '23.52', '46.68', 2.0×, '23.68', '47.92', 2.0×]
    - [web_topic, '`predictProba`', '23.81', '54.25', 2.3×, '24.63', '54.53', 2.2×]
    - [clinc150, '`predict`', '1.06', '3.12', 2.9×, '1.34', '3.07', 2.3×]
    - [clinc150, '`predictProba`', '2.08', '5.10', 2.4×, '3.69', '6.40', 1.7×]
    - [cooking, '`predict`', '3.66', '11.00', 3.0×, '4.37', '10.75', 2.5×]
    - [cooking, '`predictProba`', '7.54', '19.96', 2.6×, '15.87', '26.94', 1.7×]
    - [ru_intents, '`predict`', '1.32', '2.88', 2.2×, '1.64', '2.96', 1.8×]
    - [ru_intents, '`predictProba`', '1.75', '3.66', 2.1×, '2.73', '5.11', 1.9×]
    - [sib200_jpn, '`predict`', '1.72', '2.98', 1.7×, '1.95', '3.09', 1.6×]
    - [sib200_jpn, '`predictProba`', '1.82', '2.96', 1.6×, '2.21', '3.27', 1.5×]
    - [lid_lingua, '`predict`', '3.49', '7.57', 2.2×, '3.67', '7.66', 2.1×]
    - [lid_lingua, '`predictProba`', '3.89', '7.81', 2.0×, '4.83', '9.04', 1.9×]
    caption: Microseconds a text, median of 5 alternating rounds of 5,000 fresh test texts or 4,000,000 characters, in batches of 1,000 or one a call. Native is the same call in Python, with the avx2 kernel. The models had a budget of 4m.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7, Node 20.20.2; one thread pinned to one core
  - header: [Set, 'File, MB', 'Loading in Node, ms', Largest difference]
    rows:
    - [trec6, '4.1', '128', 2e-07]
    - [ag_news, '8.5', '169', 2e-07]
    - [imdb, '6.4', '147', 1e-07]
    - [web_topic, '9.4', '167', 2e-07]
    - [clinc150, '14.1', '219', 2e-07]
    - [cooking, '13.5', '367', 1e-07]
    - [ru_intents, '12.1', '197', 3e-07]
    - [sib200_jpn, '5.7', '144', 2e-07]
    - [lid_lingua, '12.0', '186', 2e-07]
    caption: The packed package is 93 kB. Loading is the first `load` of a new process, and includes compiling the WebAssembly. The difference is from Python, in any probability of 1,000 texts.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7, Node 20.20.2; one thread pinned to one core
