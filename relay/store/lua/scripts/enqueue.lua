-- request: drafts
return admit(request.drafts)
