- commands: [python -m benchmarks.arm]
  tables:
  - header: [Set, Bytes, Baseline, NEON, Ratio]
    rows:
    - [trec6, '34', '8,027', '4,773', 1.68×]
    - [ag_news, '218', '22,725', '12,139', 1.87×]
    - [imdb, '1,474', '148,875', '87,857', 1.69×]
    - [web_topic, '2,948', '305,334', '174,073', 1.75×]
    - [clinc150, '38', '29,033', '17,267', 1.68×]
    - [cooking, '46', '106,101', '63,879', 1.66×]
    - [ru_intents, '88', '23,730', '14,592', 1.63×]
    - [sib200_jpn, '168', '25,516', '16,323', 1.56×]
    - [lid_lingua, '149', '43,201', '25,020', 1.73×]
    caption: Instructions executed per text by `tb_predict`, the mean over 30 test texts. The baseline kernel is plain C, which the compiler vectorises where it can.
    hardware: qemu-aarch64 version 7.2.22, with aarch64-linux-gnu-gcc (Debian 12.2.0-14) 12.2.0
  caveats: |
    Instructions are not time: they leave out waiting for memory, and how many a core runs at once. Nothing has
    been timed on an Arm processor. Another compiler may vectorise the baseline better or worse.
  findings: |
    The NEON kernel executes 36% to 47% fewer instructions than the baseline.
