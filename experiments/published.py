"""Published accuracies in percent. They are quoted, not measured here.

Stein et al., "QuClassi: A Hybrid Deep Neural Network Architecture based on Quantum State Fidelity"
(MLSys 2022), section 5. QuantumFlow's are from `Quantumflow_Data.xlsx` in weiwenjiang/QuantumFlow,
except the ten-class value, which is from the QuClassi paper.
"""

from experiments.data import ALL_DIGITS

#: Simulated, with 16 features. The paper's text gives no value for the other two pairs.
PAPER = {
    "15": 96.98,
    "39": 97.80,
    "036": 94.91,
    "136": 94.18,
    "0369": 92.49,
    "01369": 91.40,
    ALL_DIGITS: 78.69,
}
QF_PNET = {
    "15": 84.56,
    "36": 96.39,
    "38": 86.90,
    "39": 78.65,
    "036": 78.70,
    "136": 86.50,
    "0369": 76.78,
    "01369": 71.56,
    ALL_DIGITS: 25.97,
}
QF_UNET = {
    "15": 96.60,
    "36": 97.66,
    "38": 87.20,
    "39": 95.59,
    "036": 90.40,
    "136": 92.30,
    "0369": 93.63,
    "01369": 92.62,
}

PAPER_FOUR_FEATURES = {"34": 96.81, "69": 96.17, "29": 95.27, "36": 97.80}
PAPER_ON_DEVICES = {
    "34": {"Rome": 94.56},
    "69": {"Rome": 95.98},
    "29": {"Rome": 89.09},
    "36": {"IonQ": 80.00, "Cairo": 72.00},
}
PAPER_IRIS_ON_LONDON = 96.15
