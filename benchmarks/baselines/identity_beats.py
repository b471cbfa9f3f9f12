"""Raw ECG to beats with BioSPPy's Hamilton pipeline. Prints the seconds taken, imports and reading aside."""

import sys
import time

import wfdb
from biosppy.signals import ecg

records = [wfdb.rdrecord(header.removesuffix(".hea"), channels=[0]) for header in sys.argv[1:]]
start = time.process_time()
for record in records:
    ecg.ecg(record.p_signal[:, 0], sampling_rate=record.fs, show=False)
print(time.process_time() - start)
