- commands: [python -m benchmarks.arm]
  tables:
  - header: [Set, Bytes, Baseline, NEON, Ratio]
    rows:
    - [trec6, '34', '7,970', '4,734', 1.68×]
    - [ag_news, '218', '22,541', '12,045', 1.87×]
    - [imdb, '1,474', '147,891', '87,510', 1.69×]
    - [web_topic, '2,948', '303,137', '173,069', 1.75×]
    - [clinc150, '38', '28,964', '17,239', 1.68×]
    - [cooking, '46', '106,011', '63,824', 1.66×]
    - [ru_intents, '88', '23,607', '14,518', 1.63×]
    - [sib200_jpn, '168', '25,210', '16,098', 1.57×]
    - [lid_lingua, '149', '42,613', '24,610', 1.73×]
    caption: Instructions executed per text by `tb_predict`, the mean over 30 test texts. The baseline kernel is plain C, which the compiler vectorises where it can.
    hardware: qemu-aarch64 version 7.2.22, with aarch64-linux-gnu-gcc (Debian 12.2.0-14) 12.2.0
  caveats: |
    Instructions are not time: they leave out waiting for memory, and how many a core runs at once. Nothing has
    been timed on an Arm processor. Another compiler may vectorise the baseline better or worse.
  findings: |
    The NEON kernel executes 36% to 47% fewer instructions than the baseline.
