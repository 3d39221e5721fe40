"""other"""
