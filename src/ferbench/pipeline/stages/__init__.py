"""What each rule does. A module has its rule's name, and its imports decide when it reruns."""
