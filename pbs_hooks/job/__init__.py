"""A job that the server has, with the request and the plan that we store on it.

Other folders use every module.
"""
