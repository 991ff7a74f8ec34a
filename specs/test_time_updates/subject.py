import classifier
import policy

LEARNERS = {"train_classifier": classifier.learn, "train_policy": policy.learn}
METHODS = {"none": classifier.unadapted, "tent": classifier.tent, "ttt": classifier.ttt, "ttrl": policy.ttrl}


def learn(run, rows):
    return LEARNERS[run.phase](run, rows)


def probe(run, state, inputs):
    return METHODS[run.params["method"]](run, state, inputs)
