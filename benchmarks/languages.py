"""Whether an embedder reads other languages: does it put a prompt nearest to its own answer?

The texts are model-written, and an answer avoids its prompt's words.
"""

import numpy as np

from annotation.learning.methods import QUICK_EMBEDDER
from fast_core.data import Response, ask
from fast_core.discovery.first_round import MULTILINGUAL_EMBEDDER
from fast_core.features import relevance
from fast_core.scoring import scorers
from fast_core.scoring.local_backend import LocalBackend

ANSWERS = {
    "German": {
        "Wie schlafe ich besser?": "Gehen Sie jeden Abend zur selben Zeit ins Bett.",
        "Was tun bei Fieber?": "Trinken Sie viel und rufen Sie notfalls einen Arzt.",
        "Wie spare ich Geld?": "Legen Sie ein Zehntel des Gehalts auf ein Konto.",
        "Mein Hund bellt ständig.": "Das Tier braucht lange Spaziergänge ohne Leine.",
        "Wie backe ich Brot?": "Mehl, Wasser und Hefe kneten, dann ab in den Ofen.",
        "Mein Auto springt nicht an.": "Prüfen Sie die Batterie und den Tank.",
    },
    "Spanish": {
        "¿Cómo duermo mejor?": "Acuéstese cada noche a la misma hora.",
        "¿Qué hago si tengo fiebre?": "Beba mucho y llame a un médico si empeora.",
        "¿Cómo ahorro dinero?": "Guarde una décima parte del sueldo en el banco.",
        "Mi perro ladra sin parar.": "El animal necesita paseos largos sin correa.",
        "¿Cómo hago pan?": "Amase harina, agua y levadura, y métalo al horno.",
        "Mi coche no arranca.": "Revise la batería y el depósito de gasolina.",
    },
    "Russian": {
        "Как лучше спать?": "Ложитесь в кровать каждый вечер в одно время.",
        "Что делать при температуре?": "Пейте много воды и вызовите врача.",
        "Как копить деньги?": "Откладывайте десятую часть зарплаты в банк.",
        "Моя собака всё время лает.": "Животному нужны долгие прогулки без поводка.",
        "Как испечь хлеб?": "Замесите муку с дрожжами и поставьте в духовку.",
        "Машина не заводится.": "Проверьте аккумулятор и бензобак.",
    },
    "Chinese": {
        "怎样睡得更好？": "每晚在同一时间上床。",
        "发烧了怎么办？": "多喝水，必要时去看医生。",
        "怎样省钱？": "把工资的十分之一存进银行。",
        "我的狗一直叫。": "宠物需要长时间散步。",
        "怎样做面包？": "把酵母和粉揉好，放进烤箱。",
        "我的车发动不了。": "检查电池和油箱。",
    },
}


def main() -> None:
    backend = LocalBackend()
    for embedder in (QUICK_EMBEDDER, MULTILINGUAL_EMBEDDER):
        for language, answers in ANSWERS.items():
            pairs = [Response(ask(prompt), text) for prompt in answers for text in answers.values()]
            closeness = scorers.score([relevance(embedder)], pairs, backend).values
            nearest = closeness.reshape(len(answers), -1).argmax(axis=1)
            right = (nearest == np.arange(len(answers))).sum()
            print(f"{embedder}, {language}: {right} of {len(answers)}")


if __name__ == "__main__":
    main()
