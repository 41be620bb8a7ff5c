class LearnsFromLogs:
    pass
