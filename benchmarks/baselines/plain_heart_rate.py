"""Heart rate from a face video as it is usually scripted: VideoCapture, pyramidal flow, PCA a window, FFT."""

import sys

import cv2
import numpy as np
from scipy import signal
from sklearn.decomposition import PCA

cv2.setNumThreads(1)
capture = cv2.VideoCapture(sys.argv[1], cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
rate_hz = capture.get(cv2.CAP_PROP_FPS)
previous = cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2GRAY)
cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")
left, top, size, _ = max(cascade.detectMultiScale(previous, 1.1, 4), key=lambda box: box[2])
mask = np.zeros_like(previous)
mask[top : top + size * 9 // 10, left + size // 4 : left + size * 3 // 4] = 1
points = cv2.goodFeaturesToTrack(previous, 200, 0.001, 2, mask=mask)
rows = [points[:, 0, 1]]
while (frame := capture.read()[1]) is not None:
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    points = cv2.calcOpticalFlowPyrLK(previous, grey, points, None, winSize=(15, 15), maxLevel=2)[0]
    rows.append(points[:, 0, 1])
    previous = grey

traces = signal.sosfiltfilt(signal.butter(2, (0.75, 2.5), "bandpass", fs=rate_hz, output="sos"), rows, axis=0)
length = min(round(30 * rate_hz), len(traces))
hz = np.fft.rfftfreq(length, 1 / rate_hz)
band = (hz >= 0.75) & (hz <= 2.5)
for start in range(0, len(traces) - length + 1, round(rate_hz)):
    power = np.abs(np.fft.rfft(PCA(5).fit_transform(traces[start : start + length]), axis=0)[band]) ** 2
    print(60 * hz[band][power[:, (power.max(axis=0) / power.sum(axis=0)).argmax()].argmax()])
