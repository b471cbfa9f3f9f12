"""MediaPipe's FaceMesh as its guide uses it. Runs in an environment of its own.

face_mesh.py traces VIDEO       four region means a frame, in video mode; the last line is the loop's seconds
face_mesh.py points IN OUT      the mesh on each RGB picture of one NPY file, into another
"""

import sys
import time

import cv2
import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh

REGION_VERTICES = (151, 4, 280, 50)  # forehead, nose tip and cheeks


def traces(path: str) -> None:
    start = time.perf_counter()
    mesh, video = FaceMesh(static_image_mode=False), cv2.VideoCapture(path)
    while (frame := video.read()[1]) is not None:
        faces = mesh.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).multi_face_landmarks
        means = []
        for vertex in REGION_VERTICES if faces else ():
            point, mask = faces[0].landmark[vertex], np.zeros(frame.shape[:2], np.uint8)
            cv2.circle(mask, (round(point.x * frame.shape[1]), round(point.y * frame.shape[0])), 10, (1,), -1)
            means.append(cv2.mean(frame, mask)[0])
        print(*means, sep=",")
    print(time.perf_counter() - start)


def points(source: str, target: str) -> None:
    mesh, pictures = FaceMesh(static_image_mode=True), np.load(source)
    found = np.full((len(pictures), 468, 2), np.nan)
    for picture, vertices in zip(pictures, found, strict=True):
        if faces := mesh.process(picture).multi_face_landmarks:
            vertices[:] = (
                np.array([(point.x, point.y) for point in faces[0].landmark]) * picture.shape[1::-1] - 0.5
            )
    np.save(target, found)


if __name__ == "__main__":
    {"traces": traces, "points": points}[sys.argv[1]](*sys.argv[2:])
